"""How the application fares at a smaller size, and what is learned where it suffers."""
