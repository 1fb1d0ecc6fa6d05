"""Other people's methods, fitted to our contract. Each module needs a package of the `rivals` extra."""
