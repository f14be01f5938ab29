"""How an agent learns from the games that it plays."""
