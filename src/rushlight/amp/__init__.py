"""Mixed precision: products in 16 bits, and everything that needs precision in float32."""

from rushlight.amp.autocast_mode import *
from rushlight.amp.grad_scaler import GradScaler as GradScaler
