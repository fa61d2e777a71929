def command() -> None:
    """Follow the course."""
