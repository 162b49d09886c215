"""The margin methods: their objective, starts and label steps."""
