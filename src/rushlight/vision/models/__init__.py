"""Image classifiers with torchvision's layers, `state_dict` keys and initialisation."""

from rushlight.vision.models._registry import get_model as get_model
from rushlight.vision.models._registry import list_models as list_models
from rushlight.vision.models._weights import WeightsEnum as WeightsEnum
from rushlight.vision.models._weights import preprocessing as preprocessing
from rushlight.vision.models.mobilenetv2 import *
from rushlight.vision.models.resnet import *
from rushlight.vision.models.vgg import *
