"""Tells whether one value is a credential, by its shape or by the name that it stands under."""

import re

SHAPES = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?",
    "a GitHub token": r"gh[pousr]_[\w.-]{30,}|github_pat_\w{30,}",
    "a GitLab token": r"glpat-[\w.-]{20,}",
    "a Hugging Face token": r"hf_[A-Za-z]{30,}",
    "a Google access token": r"ya29\.[\w.-]{30,}",
    "a Google API key": r"\bAIza[\w-]{35}",
    "an AWS access key": r"AKIA[A-Z0-9]{16}|\bASIA[A-Z0-9]{16}\b",
    "a registry's token": r"pypi-AgE[\w-]{50,}|\bnpm_[A-Za-z0-9]{36}|dckr_[po]at_[\w-]{20,}",
    "an NVIDIA API key": r"nvapi-[\w-]{30,}",
    "a model provider's API key": r"\bsk-(?:(?:proj|ant)-[\w-]{30,}|[A-Za-z0-9]{32,})",
    "a JSON Web Token": r"(?<![\w-])eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",
    "a Slack token or webhook": r"xox[abprs]-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
    "a Discord webhook": r"discord(?:app)?\.com/api/webhooks/\d+/[\w-]{20,}",
}
ANY_SHAPE = re.compile("|".join(f"({shape})" for shape in SHAPES.values()))
SECRET = "[secret]"
"""What is shown in a secret's place."""

# The patterns for names are matched against the form that `_words` gives: `hf token`, `api key`.
PASSWORD_NAME = re.compile(r"(password|passwd|passphrase|\bpwd?|\bpass)$")
SECRET_NAME = re.compile(
    r"(token|secret|\bcredentials?|\bauthorization|\bpat|\bcookie"
    r"|(api|access|account|admin|auth|client|deploy|encryption|licen[cs]e|master|private|secret"
    r"|service|session|signing|ssh|subscription) ?keys?)$"
)
AMBIGUOUS_NAME = re.compile(r"\b(keys?|auth|sig|signature|licen[cs]e|sas)$")
"""Names that mean a secret only if the value looks random."""
SECRET_WORD = re.compile(
    r"\b(tokens?|secrets?|passw(or)?d|creds|credentials?|api ?keys?|auth|bearer|jwt|webhook)\b"
)
"""Words that mark a generated value as a secret anywhere in its name, as in `HF_TOKEN_READ`."""
IDENTIFIER_NAME = re.compile(
    r"\b(branch|checksum|commit|digest|file|hash|id|map|name|path|ref|rev|revision|sha|tag|version)$"
)
"""Names of hashes and other long values that are no secret, whatever else the name says."""
HARMLESS_NAME = re.compile(
    # A switch.
    r"^(allow|disable|enable|no|skip|use) "
    # A language model's token.
    r"|\b(per|bos|eos|eot|pad|unk|sep|mask|stop|start|end|first|last|next|new|max|min|seed|special"
    r"|image|video|audio|think|reasoning) token$"
    # A compiler's or a model's pass.
    r"|\b(pre|post|custom|fusion|forward|backward|first|second|single|multi) pass$"
    # A key that is public or that selects something, and the name of a Kubernetes Secret.
    r"|\b(apt|cache|gpg|public|routing) keys?$|\b(config|existing|pull|tls) secret$"
)
HARMLESS_VALUE = re.compile(
    r"(?i:true|false|yes|no|on|off|none|null|auto|read|write)"
    r"|(?i:empty|dummy|fake|test|unused|placeholder|not-needed|x*|\**)"  # Placeholders.
    r"|.{1,3}|\d{4}"  # Too short to protect anything.
    r"|\$[({].*|\$[A-Z_][A-Z0-9_]*|\{\w+\}(/.*)?"  # A reference to a value.
    r"|[\w.]+[(\[]([\"'].*|\)|)"  # Code that reads one, such as os.getenv("NAME").
    r"|<.*>|\[\w+\]",  # A tokenizer's special token, or what is left of a redacted secret.
    re.DOTALL,
)
NUMBER = re.compile(r"-?\d{1,7}(\.\d+)?")
PATH = re.compile(r"(~|\.{1,2})?/.*|[\w./-]+\.(json|key|pem|txt|ya?ml)")
BASE64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{32,}=*")
"""Tells a random key that starts with a slash from a path."""
RANDOM = re.compile(r"(?=.*[A-Za-z])(?=.*\d)\S{16,}|\d{12,}")
FUNCTION = re.compile(r"[a-z_]+(\.[A-Za-z_]+)+")
"""A Python function's dotted name: a compiler pass, as in vLLM's `inductor_passes`."""


def find_credential(text: str) -> str | None:
    """Names the kind of credential that `text` holds, if it has a known shape."""
    match = ANY_SHAPE.search(text)
    return list(SHAPES)[match.lastindex - 1] if match and match.lastindex else None


def is_named_secret(name: object, value: object) -> bool:
    """Whether the name of a variable, flag or key says that `value` is a secret."""
    if not isinstance(value, str) or is_harmless(value):
        return False
    words = _words(str(name))
    if SECRET_WORD.search(words) and not IDENTIFIER_NAME.search(words) and _is_generated(value):
        return True
    if HARMLESS_NAME.search(words) or (words.endswith("pass") and FUNCTION.fullmatch(value)):
        return False
    if PASSWORD_NAME.search(words):
        return True
    if SECRET_NAME.search(words):
        return not NUMBER.fullmatch(value)
    return bool(AMBIGUOUS_NAME.search(words)) and looks_random(value)


def is_harmless(value: str) -> bool:
    """Whether `value` is a switch, a placeholder, a reference or a path."""
    is_path = PATH.fullmatch(value) and not BASE64.fullmatch(value)
    return bool(is_path or HARMLESS_VALUE.fullmatch(value))


def looks_random(value: str) -> bool:
    return bool(RANDOM.fullmatch(value))


def _is_generated(value: str) -> bool:
    """Stricter than `looks_random`: no punctuation splits the random part, as in a version."""
    return any(looks_random(run) for run in re.findall(r"[A-Za-z0-9]{16,}", value))


def _words(name: str) -> str:
    """Splits a name of any style into lower-case words, less an ending such as `_2` or `_B64`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))
    return re.sub(r"( ([a-z]|b64|base64|json|value)| ?\d{1,3})$", "", words)
