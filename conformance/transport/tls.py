"""The certificates that a target file names."""

import ssl

from conformance.spec.loading import Source, TargetError
from conformance.spec.target import Target


def context_for(source: Source, target: Target) -> ssl.SSLContext | None:
    """Raises TargetError for a file that cannot be loaded."""
    tls, directory, setting = target.tls, source.directory, "tls.ca"
    served = [each.served.path for each in target.resources.values() if each.served]
    secure = any(address.startswith("https:") for address in (target.base_url, *target.replicas, *served))
    if not (secure or tls.ca or tls.cert):
        return None
    try:
        context = ssl.create_default_context(cafile=directory / tls.ca) if tls.ca else _public_trust()
        setting = "tls.cert"
        if tls.cert:
            # An empty password makes an encrypted key an error, not a prompt.
            context.load_cert_chain(directory / tls.cert, tls.key and directory / tls.key, "")
    except OSError as error:
        problem = f"cannot be loaded as unencrypted PEM: {error.strerror}"
        raise TargetError(source.path, [(setting, problem)]) from None
    return context


def _public_trust() -> ssl.SSLContext:
    import httpx  # It takes long to load, and plain HTTP does not need it.

    return httpx.create_ssl_context()
