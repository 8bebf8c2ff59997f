"""What follows from a score's terms: its conditions, a card's rows, the attainable totals and the rare levels."""
