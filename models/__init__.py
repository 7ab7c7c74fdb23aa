"""Arrays in, arrays out. Nothing here knows of Kafka, policies or the advisor."""
