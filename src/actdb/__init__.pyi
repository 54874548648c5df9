# What `import actdb` offers. Type checkers read this, and so does __init__.py.

from .api import Index as Index
from .api import open as open
from .errors import UserError as UserError
from .geometry import Preprocessing as Preprocessing
from .index.export import export as export
from .index.notes import get_note as get_note
from .index.notes import remove_note as remove_note
from .index.notes import set_note as set_note
from .index.own_queries import drop_query as drop_query
from .index.own_queries import save_query as save_query
from .ingest.bigrams.phrases import ingest_phrases as ingest_phrases
from .ingest.bigrams.runs import ingest_bigrams as ingest_bigrams
from .ingest.bigrams.settings import BigramSettings as BigramSettings
from .ingest.explain.attributions import ingest_attributions as ingest_attributions
from .ingest.explain.trials import Trial as Trial
from .ingest.images import ingest_images as ingest_images
from .ingest.labelling import ingest_labels as ingest_labels
from .ingest.labels.records import LabelOptions as LabelOptions
from .ingest.layer_list import list_layers as list_layers
from .ingest.model_loading import load_model as load_model
from .ingest.text.scan import ingest_text as ingest_text
from .ingest.verification import verify as verify
from .ingest.weights import ingest_weights as ingest_weights
from .studies.cars_and_animals import study as study
from .studies.report import report as report
from .studies.shapes import ingest_shapes as ingest_shapes
from .trying import try_input as try_input
from .upkeep import compact as compact
from .upkeep import default as default
from .upkeep import drop as drop
from .upkeep import info as info
from .upkeep import upgrade as upgrade

__version__: str
