"""Any text in a form that XML can hold."""

import re

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def xml_text(value: object) -> str:
    """XML 1.0 has no way to write most control characters, so they are spelt out, as in \\x1b."""
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(value))
