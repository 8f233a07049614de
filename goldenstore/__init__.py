"""Record CPU references anywhere, replay them on Ascend NPUs."""

__version__ = "1.0.0"
