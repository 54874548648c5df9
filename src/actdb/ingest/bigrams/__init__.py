"""The known-bigrams study: filtering every pair of tokens, confirming the candidates, and finding the circuit."""
