"""Sign a bundle, and check who signed one.

The signature is that of SHA256SUMS, which covers every other file. SHA256SUMS does not list the
signature, so a bundle has the same identity with it and without it.
"""

from dataclasses import replace

from envbuild.core.report import Finding
from envbuild.ship.bundle.manifest import COPY_AGAIN, SUMS, dump_sums
from envbuild.ship.bundle.members import BundleContents, text_member
from envbuild.ship.bundle.reading import Bundle
from envbuild.store.signatures import (
    SIGNERS,
    BadSignature,
    SigningKey,
    UnknownSigner,
    sign,
    signer_of,
    signers_file,
)

SIGNATURE = f"{SUMS}.sig"
# Far more than the signature of any key or certificate takes.
_LARGEST_SIGNATURE = 64 << 10
_ASK_OR_UNSET = f"Get a bundle that one of its keys signed. Or unset {SIGNERS}, if you trust this."


def signed(contents: BundleContents, key: SigningKey | None) -> BundleContents:
    """Add the signature to a bundle. Without a key, leave the bundle as it is."""
    if key is None:
        return contents
    sums, *others = contents.members
    assert isinstance(sums.source, bytes)
    signature = text_member(SIGNATURE, sign(sums.source, key, "envbuild-bundle"))
    return replace(contents, members=(sums, signature, *others))


def check_signature(bundle: Bundle) -> tuple[str | None, list[Finding]]:
    """Return who signed a bundle, and the findings.

    With ENVBUILD_SIGNERS set, an unsigned bundle is an error: anyone can remove a signature.
    """
    signers = signers_file()
    signature = None
    if file := bundle.open(SIGNATURE):
        with file:
            signature = file.read(_LARGEST_SIGNATURE)

    if signers is None:
        if signature is None:
            return None, []
        cause = f"the bundle is signed, but {SIGNERS} is not set, so that was not checked"
        return None, [Finding(code="bundle-signature-unchecked", severity="note", cause=cause)]
    if signature is None:
        cause = f"it is not signed, and {SIGNERS} asks for a signature"
        return None, [_refusal("bundle-unsigned", cause, _ASK_OR_UNSET)]
    try:
        return signer_of(dump_sums(bundle.sums), signature, signers, "envbuild-bundle"), []
    except BadSignature as error:
        return None, [_refusal("bundle-signature-bad", error.cause, COPY_AGAIN)]
    except UnknownSigner as error:
        return None, [_refusal("bundle-signer-unknown", error.cause, _ASK_OR_UNSET)]


def _refusal(code: str, cause: str, fix: str) -> Finding:
    return Finding(code=code, severity="error", cause=f"the bundle is refused: {cause}", fix=fix)
