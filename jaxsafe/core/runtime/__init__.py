"""How programs are compiled, placed and looped on each platform."""
