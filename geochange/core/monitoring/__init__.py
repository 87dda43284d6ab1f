"""Each pixel against its own history: its seasons, its departures from them, and the strongest that lasts."""
