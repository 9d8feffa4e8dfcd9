"""Size limits above which a job is rejected. `docs/reference/limits.md` explains them."""

MAX_CLASSES = 500
MAX_BANDS = 2_000
# Bands times dates, in a time series that is summarized or written.
MAX_SERIES_BANDS = 20_000
MAX_FEATURES = 2_000_000
# Rows of pixels that a layer's features cross, summed over features.
MAX_FEATURE_ROWS = 50_000_000
# Training pixels held in memory: no more than this many, nor this many band values.
MAX_SAMPLES = 200_000
MAX_SAMPLE_VALUES = 20_000_000
# Cells in all of a run's sample layers.
MAX_SAMPLE_TABLE_VALUES = 100_000_000
# Pixels in a minimum mapping unit, and in the window that the sieve needs for one block.
MAX_MAPPING_UNIT_PIXELS = 10_000
MAX_SIEVE_WINDOW_PIXELS = 25_000_000
# Regions that a segmentation starts from; objects in a layer; corners in one object's outline.
MAX_SEED_REGIONS = 10_000_000
MAX_OBJECTS = 4_000_000
MAX_OBJECT_VERTICES = 4_000_000
MAX_DESCRIBED_BANDS = 500
MAX_SHAPE_EXAMPLES = 200
# Concepts in a semantic network, and concepts times objects.
MAX_CONCEPTS = 500
MAX_CONCEPT_SCORES = 100_000_000
# Points in a layer of misclassified locations.
MAX_ERROR_POINTS = 100_000
MAX_MODEL_BYTES = 1 << 30
# Rules, typed or in a file.
MAX_TEXT_BYTES = 64 << 20
# Statements and levels of nesting, which leave room for the largest decision tree.
MAX_RULES = 200_000
MAX_RULE_DEPTH = 128
# Named values, and conditions other than one band against a number.
MAX_RULE_VALUES = 2_000
# Scales of a pretrained encoder, and the side of a token in pixels.
MAX_ENCODER_SCALES = 4
MIN_TOKEN_SIZE, MAX_TOKEN_SIZE = 2, 56
# A search for products: files, levels of directories, and levels of archives within archives.
MAX_PRODUCT_FILES = 20_000
MAX_PRODUCT_DEPTH = 5
MAX_ARCHIVE_DEPTH = 2
MAX_METADATA_BYTES = 32 << 20
MAX_THREADS = 256
