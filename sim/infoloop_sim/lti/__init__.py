"""Linear systems with hidden controls, after Rajendran, Reizinger, Brendel and Ravikumar (CLeaR 2024)."""
