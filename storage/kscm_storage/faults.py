"""Telling a fault of the network, which may pass, from all others."""

_NETWORK_PACKAGES = ("aiobotocore", "aiohttp", "botocore")
_FINAL = ("Credential", "ParamValidation", "Profile")


def may_pass(error: BaseException | None) -> bool:
    if error is None or isinstance(error, FileNotFoundError | PermissionError):
        return False
    kind = type(error)
    if kind.__module__.partition(".")[0] in _NETWORK_PACKAGES:
        return not any(word in kind.__name__ for word in _FINAL)
    return isinstance(error, ConnectionError | TimeoutError) or may_pass(error.__cause__)
