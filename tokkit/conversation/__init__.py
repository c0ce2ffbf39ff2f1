"""What is built on a chat: reading replies, and fitting a prompt to a budget."""
