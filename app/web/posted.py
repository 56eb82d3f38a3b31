"""Moved to `app.web.body`."""

from app.web.body import query_of, receive

__all__ = ["query_of", "receive"]
