"""A linear system and its hidden controls from outputs alone, in environments whose variances differ."""

from infoloop.batch.lti_ica.identify import lti_ica
from infoloop.batch.lti_ica.records import Environment
from infoloop.batch.lti_ica.result import LtiIcaResult, SystemDiagnostics

__all__ = ["Environment", "LtiIcaResult", "SystemDiagnostics", "lti_ica"]
