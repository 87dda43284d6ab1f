"""What accuracy is judged with: change maps, reference maps and sample points."""
