% Identify a plant from Octave or MATLAB. The plant here is x' = A x + B u + noise: put your rig in its place.
A = [0.7 -0.2; 0.1 0.9];
B = [0.5; 0];
x = [0; 0];

spec.inputs = {struct('name', 'voltage', 'min', -12, 'max', 12)};
spec.outputs = {struct('name', 'current'), struct('name', 'speed')};
spec.model = struct('ar_order', 1, 'input_order', 1);
spec.stop = struct('max_steps', 60);
created = infoloop_request('/v1/sessions', spec);
session = ['/v1/sessions/' created.id];

% On a real rig, wrap this loop in try/catch and bring the input to rest there.
reply = struct('t', 0, 'status', 'running');
while ~strcmp(reply.status, 'finished')
  reply = infoloop_request([session '/steps'], struct('t', reply.t, 'x', {num2cell(x')}));
  x = A * x + B * reply.u + 0.001 * randn(2, 1);
end

model = infoloop_request([session '/model']);
F = squeeze(model.F(1, :, :))
