"""Two worlds that differ only in what honest users do must look the same to an adversary."""
