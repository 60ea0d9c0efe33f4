"""NVIDIA GPUs: our loops as PTX, cuBLAS and cuDNN for products, and CuPy for the rest."""
