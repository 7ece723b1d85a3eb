"""The experiments of Mescheder (2011), and experiments on LCM (Chakraborty and Stone, 2013)."""
