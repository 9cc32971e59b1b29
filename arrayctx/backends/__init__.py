"""The concrete contexts. Each module imports its own heavy dependency, so import it late."""
