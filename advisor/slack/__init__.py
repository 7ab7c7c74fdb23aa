"""Messages, clicks and the slash command. The outbox is filled by following the journal."""
