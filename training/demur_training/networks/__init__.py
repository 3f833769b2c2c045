"""The networks under the heads, and how they are fitted."""
