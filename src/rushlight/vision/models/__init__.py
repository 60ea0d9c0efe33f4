"""Image classifiers with torchvision's layers, `state_dict` keys and initialisation."""

from rushlight.vision.models._registry import get_model, list_models
from rushlight.vision.models._weights import WeightsEnum, preprocessing
from rushlight.vision.models.mobilenetv2 import *
from rushlight.vision.models.resnet import *
from rushlight.vision.models.vgg import *
