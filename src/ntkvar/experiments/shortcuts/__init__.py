"""The effect of larger steps and of bfloat16 on the tables."""
