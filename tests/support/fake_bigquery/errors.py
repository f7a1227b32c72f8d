"""Errors in the format of BigQuery's REST API."""

_HTTP_STATUS_BY_REASON = {
    "accessDenied": 403,
    "billingNotEnabled": 403,
    "quotaExceeded": 403,
    "rateLimitExceeded": 403,
    "notFound": 404,
    "duplicate": 409,
    "conditionNotMet": 412,
    "internalError": 500,
    "badGateway": 502,
    "backendError": 503,
}


class ApiError(Exception):
    def __init__(self, reason, message):
        super().__init__(message)
        self.reason = reason
        self.status = _HTTP_STATUS_BY_REASON.get(reason, 400)

    def to_error_proto(self):
        return {"reason": self.reason, "message": str(self)}

    def to_response_body(self):
        return {"error": {"code": self.status, "message": str(self), "errors": [self.to_error_proto()]}}


def require(condition, message, reason="invalidQuery"):
    if not condition:
        raise ApiError(reason, message)


def build_unsupported_error(feature):
    return ApiError("invalidQuery", f"The fake BigQuery server does not support {feature}")


def format_legacy_name(name):
    """Return `name` with a colon after the project, as in BigQuery's error messages."""
    return name.replace(".", ":", 1)
