"""The ways in which a watched system can fail its collector."""


class NoAnswer(Exception):
    """The system gave no usable answer. The text is logged and published, so it holds no URL, body or secret."""


class Refused(NoAnswer):
    """Something is there and answered, and asking it again is not likely to help."""
