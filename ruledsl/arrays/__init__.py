"""Array algorithms that know nothing of rules: keys, ragged arrays, graphs and bitsets."""
