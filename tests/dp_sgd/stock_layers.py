"""Every public Keras layer with its usual options, and what `dpops.fit` must do with it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpops.learners.saved_model.backend import keras

layers = keras.layers
ROWS = 24
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=(ROWS, *shape)).astype(np.float32)


VECTORS, SEQUENCES, VOLUMES = normal(4), normal(4, 3), normal(4, 4, 4, 2)
IMAGES = RANDOM.uniform(0, 1, (ROWS, 8, 8, 3)).astype(np.float32)
SOUNDS = normal(64, 1)
# Zeros are padding. The first row has nothing else, and the second has it on the left.
TOKENS = np.concatenate([[[0, 0, 0, 0], [0, 0, 3, 1]], RANDOM.integers(0, 6, (ROWS - 2, 4))])
CODES = RANDOM.choice([386661006, 386661007, 5], (ROWS, 1))
WORDS = RANDOM.choice(["east", "west", "", "übel"], (ROWS, 1)).astype(object)
TEXTS = RANDOM.choice(["", "east", "West and east", "north by north west"], (ROWS, 1))
BY_RANK = {1: SEQUENCES, 2: IMAGES, 3: VOLUMES}
UNIT = {"value_range": (0, 1)}


@dataclass(frozen=True)
class Case:
    """`apply` takes the layer's class and a symbolic batch. `refused` is the cause to be named."""

    layer: str
    options: str
    x: np.ndarray
    apply: Callable
    refused: str | None = None

    def __str__(self):
        return f"{self.layer}({self.options})"

    def model(self):
        """The layer between trainable ones, so that gradients pass through it where they can."""
        dtype = {"f": "float32", "i": "int64"}.get(self.x.dtype.kind, "string")
        given = keras.Input(
            self.x.shape[1:], batch_size=ROWS if self.stateful else None, dtype=dtype
        )
        trainable = dtype == "float32" and not self.prepares
        before = layers.Dense(self.x.shape[-1])(given) if trainable else given
        after = self.apply(getattr(layers, self.layer), before)
        flat = layers.Flatten()(keras.ops.cast(after, "float32"))
        model = keras.Model(given, layers.Dense(1)(flat))
        model.compile("sgd", "mse")
        return model

    @property
    def stateful(self):
        return "stateful" in self.options

    @property
    def random(self):
        words = ("rand", "dropout", "noise", "augmix", "solarization", "pipeline")
        return any(word in str(self).lower() for word in words)

    @property
    def prepares(self):
        return ".preprocessing." in getattr(layers, self.layer).__module__


CASES: list[Case] = []


def plain(names, x, *given, refused=None, **named):
    """A case for each name, in which the layer is made with these arguments and takes `x`."""
    options = ", ".join([*map(repr, given), *(f"{k}={v!r}" for k, v in named.items())])
    for name in names.split():
        CASES.append(Case(name, options, x, lambda kind, t: kind(*given, **named)(t), refused))


def wired(names, options, x, apply, refused=None):
    CASES.extend(Case(name, options, x, apply, refused) for name in names.split())


def padded(tokens):
    return layers.Embedding(6, 3, mask_zero=True)(tokens)


def adapted(layer, x):
    layer.adapt(x)
    return layer


# Dense layers, activations and shapes
plain("Dense", SEQUENCES, 3, "relu")
plain("Dense", SEQUENCES, 3, lora_rank=2)
plain("EinsumDense", SEQUENCES, "abc,cd->abd", (4, 2), bias_axes="d")
plain("Activation", VECTORS, "gelu")
plain("ELU LeakyReLU PReLU ReLU Softmax Identity Flatten Masking", SEQUENCES)
plain("ActivityRegularization", VECTORS, l1=0.01, l2=0.01)
plain("Permute", SEQUENCES, (2, 1))
plain("Reshape", SEQUENCES, (-1, 2))
plain("RepeatVector", VECTORS, 2)
wired("Lambda", "", SEQUENCES, lambda kind, t: kind(lambda v: v @ keras.ops.ones((3, 2)))(t))
wired("TimeDistributed", "Dense", SEQUENCES, lambda kind, t: kind(layers.Dense(2))(t))
wired("TimeDistributed", "Conv2D", VOLUMES, lambda kind, t: kind(layers.Conv2D(2, 2))(t))
wired("TimeDistributed", "masked", TOKENS, lambda kind, t: kind(layers.Dense(2))(padded(t)))

# Merging
wired(
    "Add Average Concatenate Maximum Minimum Multiply Subtract",
    "",
    VECTORS,
    lambda kind, t: kind()([t, layers.Dense(4)(t)]),
)
wired("Dot", "vectors", VECTORS, lambda kind, t: kind(1, normalize=True)([t, layers.Dense(4)(t)]))
wired("Dot", "sequences", SEQUENCES, lambda kind, t: kind(2)([t, t]))

# Convolution, pooling and resizing
for rank, x in BY_RANK.items():
    plain(f"Conv{rank}D", x, 2, 2, strides=2, padding="same")
    plain(f"Conv{rank}DTranspose", x, 2, 2, strides=2)
    plain(f"MaxPooling{rank}D AveragePooling{rank}D UpSampling{rank}D", x, 2)
    plain(f"AdaptiveMaxPooling{rank}D AdaptiveAveragePooling{rank}D", x, 2)
    plain(f"GlobalMaxPooling{rank}D GlobalAveragePooling{rank}D", x)
    plain(f"Cropping{rank}D ZeroPadding{rank}D", x, 1)
    plain(f"SpatialDropout{rank}D", x, 0.2)
plain("Conv1D", SEQUENCES, 2, 2, dilation_rate=2, padding="causal")
plain("Conv2D", IMAGES, 3, 2, groups=3)
plain("Conv2D", IMAGES, 2, 2, data_format="channels_first")
plain("DepthwiseConv1D", SEQUENCES, 2)
plain("DepthwiseConv2D", IMAGES, 2, depth_multiplier=2)
plain("SeparableConv1D", SEQUENCES, 2, 2)
plain("SeparableConv2D", IMAGES, 2, 2, padding="same")
plain("UpSampling2D", IMAGES, interpolation="bilinear")
wired("GlobalAveragePooling1D", "masked", TOKENS + 1 - (TOKENS == 5), lambda k, t: k()(padded(t)))

# Normalisation and noise
plain("LayerNormalization RMSNormalization UnitNormalization", SEQUENCES)
plain("GroupNormalization", IMAGES, 3)
plain("BatchNormalization", VECTORS, trainable=False)
plain("BatchNormalization", VECTORS, refused="mixes rows")
wired("SpectralNormalization", "", VECTORS, lambda k, t: k(layers.Dense(2))(t), "its kernel")
plain("Dropout AlphaDropout GaussianDropout GaussianNoise", VECTORS, 0.2)
plain("Dropout", SEQUENCES, 0.2, noise_shape=(None, 1, 3))

# Embeddings and attention
plain("Embedding ReversibleEmbedding", TOKENS, 6, 3)
plain("Embedding", TOKENS, 6, 3, lora_rank=2)
wired("Attention AdditiveAttention", "", SEQUENCES, lambda k, t: k(use_scale=True)([t, t]))
wired(
    "Attention",
    "masked, causal, dropout",
    TOKENS,
    lambda kind, t: kind(dropout=0.2)([padded(t)] * 2, use_causal_mask=True),
)
wired("MultiHeadAttention", "", SEQUENCES, lambda kind, t: kind(2, 2)(t, t))
wired(
    "MultiHeadAttention",
    "masked, causal, dropout",
    TOKENS,
    lambda kind, t: kind(1, 2, dropout=0.2)(*[padded(t)] * 2, use_causal_mask=True),
)
wired("GroupQueryAttention", "", SEQUENCES, lambda kind, t: kind(2, 2, 1)(t, t))

# Recurrent layers
plain("LSTM GRU SimpleRNN", SEQUENCES, 2)
plain("LSTM", SEQUENCES, 2, return_sequences=True, dropout=0.2, recurrent_dropout=0.2)
plain("GRU", SEQUENCES, 2, go_backwards=True, unroll=True, dropout=0.2)
plain("LSTM GRU SimpleRNN", SEQUENCES, 2, stateful=True, refused="carries its state")
wired("LSTM", "masked", TOKENS, lambda kind, t: kind(2)(padded(t)))
wired("Bidirectional", "masked GRU", TOKENS, lambda kind, t: kind(layers.GRU(2))(padded(t)))
wired("LSTMCell GRUCell SimpleRNNCell", "", SEQUENCES, lambda k, t: layers.RNN(k(2))(t))
wired("RNN", "", SEQUENCES, lambda k, t: k(layers.SimpleRNNCell(2), return_state=True)(t)[1])
wired(
    "StackedRNNCells",
    "",
    SEQUENCES,
    lambda kind, t: layers.RNN(kind([layers.SimpleRNNCell(2), layers.GRUCell(2)]))(t),
)
plain("ConvLSTM1D", normal(2, 3, 2), 1, 2)
plain("ConvLSTM2D", normal(2, 3, 3, 1), 1, 2, padding="same")
plain("ConvLSTM3D", normal(2, 2, 2, 2, 1), 1, 2)

# Codes and text
plain("IntegerLookup", CODES, vocabulary=[386661006, 386661007], output_mode="one_hot")
plain("IntegerLookup", TOKENS, vocabulary=[1, 2], output_mode="count", num_oov_indices=2)
plain("IntegerLookup", CODES, vocabulary=[5], num_oov_indices=0, refused="outside its vocabulary")
plain("StringLookup", WORDS, vocabulary=["east", "übel"], mask_token="")
plain("StringLookup", WORDS, vocabulary=["east", "west"], output_mode="multi_hot")
plain("TextVectorization", TEXTS, vocabulary=["east", "west"], output_sequence_length=3)
plain("TextVectorization", TEXTS, vocabulary=["east"], output_mode="tf_idf", idf_weights=[2.0])
plain("Discretization", VECTORS, [-1.0, 1.0], output_mode="one_hot")
plain("Normalization", VECTORS, mean=1.0, variance=2.0)
for name, x in {"IntegerLookup": CODES, "StringLookup": WORDS, "Normalization": VECTORS}.items():
    wired(name, "adapted", x, lambda kind, t, x=x: adapted(kind(), x)(t), "adapt")
wired(
    "TextVectorization",
    "adapted",
    TEXTS,
    lambda kind, t: adapted(kind(output_sequence_length=3), TEXTS)(t),
    "adapt",
)
wired(
    "Discretization", "adapted", VECTORS, lambda k, t: adapted(k(num_bins=3), VECTORS)(t), "adapt"
)
plain("CategoryEncoding", TOKENS, 6, "multi_hot")
plain("CategoryEncoding", TOKENS, 6, "count")
plain("Hashing", TOKENS[:, :1], 4, output_mode="one_hot")
plain("Hashing", WORDS, 4, salt=7)
wired("HashedCrossing", "", WORDS, lambda kind, t: kind(5, "one_hot")((t, t)))

# Sound and images
plain("STFTSpectrogram", SOUNDS, frame_length=16, frame_step=16)
plain("MelSpectrogram", SOUNDS[..., 0], fft_length=16, sequence_stride=16, num_mel_bins=4)
plain("Rescaling", IMAGES, 2.0, -1.0)
plain("CenterCrop Resizing", IMAGES, 6, 6)
plain("RandomCrop", IMAGES, 6, 6, refused="crops only in training")
wired("RandomCrop", "resized", IMAGES, lambda kind, t: layers.Resizing(6, 6)(kind(6, 6)(t)))
plain("RandomFlip RandomGrayscale", IMAGES)
plain("RandomRotation RandomZoom RandomShear", IMAGES, 0.2)
plain("RandomTranslation", IMAGES, 0.2, 0.2)
plain("RandomPerspective", IMAGES)
plain("AutoContrast Equalization ContrastLimitedAdaptiveHistogramEqualization", IMAGES, **UNIT)
plain("RandomBrightness RandomContrast RandomHue RandomSaturation", IMAGES, 0.2, **UNIT)
plain("RandomColorDegeneration RandomSharpness RandomInvert", IMAGES, 0.2, **UNIT)
plain("RandomErasing RandomGaussianBlur RandomElasticTransform", IMAGES, **UNIT)
plain("RandomColorJitter", IMAGES, brightness_factor=0.2, hue_factor=0.2, **UNIT)
plain("RandomPosterization", IMAGES, 4, **UNIT)
plain("Solarization", IMAGES, threshold_factor=0.5, **UNIT)
plain("RandAugment AugMix", IMAGES, **UNIT)
plain("MixUp CutMix", IMAGES, refused="blends the rows")
plain("MaxNumBoundingBoxes", IMAGES, 2)
wired("Pipeline", "", IMAGES, lambda k, t: k([layers.Rescaling(2.0), layers.RandomFlip()])(t))

# Why these have no case.
WITHOUT_A_CASE = {
    "Layer": "a base class",
    "Wrapper": "a base class",
    "InputLayer": "in every case",
    "TFSMLayer": "needs a folder",
    "JaxLayer": "needs JAX",
    "FlaxLayer": "needs JAX",
    "TorchModuleWrapper": "needs PyTorch",
}
