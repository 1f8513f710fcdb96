function answer = infoloop_request(path, body)
% INFOLOOP_REQUEST  GET a path of the infoloop API, or POST a struct to it. For Octave 7 or MATLAB R2016b and later.
%   Give each vector in BODY as NUM2CELL(v), so that one with a single element is still a list. NaN is a missing value.
%   The environment variable INFOLOOP_URL names the server. If that needs a token, set CURL_HOME to a private
%   folder whose file .curlrc has the line: oauth2-bearer TOKEN
%   Octave's own WEBWRITE cannot send JSON, so this calls curl.
  url = getenv('INFOLOOP_URL');
  if isempty(url), url = 'http://127.0.0.1:8000'; end

  % The options go in a file, where no shell reads them.
  quoted = @(text) ['"' regexprep(text, '(["\\])', '\\$1') '"'];
  options = {['url ' quoted([url path])], 'silent', 'show-error', 'noproxy "*"', 'max-time 10'};
  if nargin > 1
    options = [options, {'header "Content-Type: application/json"', ['data-raw ' quoted(jsonencode(body))]}];
  end
  file = tempname();
  stream = fopen(file, 'w');
  fprintf(stream, '%s\n', options{:});
  fclose(stream);
  [status, text] = system(['curl --config "' file '" 2>&1']);
  delete(file);

  if status ~= 0, error('infoloop:unreachable', '%s', text); end
  answer = jsondecode(text);
  if isfield(answer, 'code'), error(['infoloop:' answer.code], '%s', answer.message); end
end
