"""What belongs to the cars-and-animals study: its downloads, drawn shapes, published figures and report."""
