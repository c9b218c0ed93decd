"""Conversations, for chat and preference: rows to messages, text, ids and masks, and back."""
