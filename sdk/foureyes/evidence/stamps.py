"""RFC 3161 time stamps: asking for one, and checking one against the authority's certificates."""

from datetime import datetime

from cryptography import x509

from foureyes.errors import InvalidInput

STAMP_BYTES = 32_000


class Stamps:
    def __init__(self, certificates: str) -> None:
        """In PEM: the root of each authority that is trusted, and any intermediates that its stamps lack."""
        try:
            import rfc3161_client
        except ImportError:
            raise InvalidInput(
                "Time stamps need the extra `stamps`: pip install 'foureyes[stamps]'."
            ) from None
        self._library = rfc3161_client
        try:
            self._roots = x509.load_pem_x509_certificates(certificates.encode())
        except ValueError:
            raise InvalidInput("The time-stamping authority's file holds no certificate in PEM.") from None

    def request(self, data: bytes) -> tuple[bytes, int | None]:
        """In DER, and the nonce that its answer must have."""
        sha256 = self._library.HashAlgorithm.SHA256
        request = self._library.TimestampRequestBuilder(data, sha256).build()
        return request.as_bytes(), request.nonce

    def time_of(self, stamp: bytes, data: bytes, nonce: int | None = None) -> datetime:
        """The certificates must have been valid then, and need not be now. An error completes a sentence."""
        verifier = self._library.VerifierBuilder(roots=self._roots, nonce=nonce).build()
        try:
            response = self._library.decode_timestamp_response(stamp)
            if response.status != self._library.PKIStatus.GRANTED:
                raise InvalidInput(f"is a refusal, with the status {response.status}")
            verifier.verify_message(response, data)
            return response.tst_info.gen_time
        except InvalidInput:
            raise
        except self._library.VerificationError as error:
            cause = " ".join(str(error).split())[:300].rstrip(".")
            raise InvalidInput(f"is not the authority's, or not of this checkpoint ({cause})") from None
        except (ValueError, x509.InvalidVersion, x509.DuplicateExtension):
            raise InvalidInput("is not an RFC 3161 response") from None
