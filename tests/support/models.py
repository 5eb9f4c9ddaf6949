"""Real architectures at toy sizes, with random weights. Each maker gives a model and its inputs."""

import torch
import torch.nn.functional as F
from torch import nn, randint, randn

MAKERS = {}


def maker(function):
    MAKERS[function.__name__] = function
    return function


class FirstOutput(nn.Module):
    """Passes a Hugging Face model its inputs by name, and returns one tensor."""

    def __init__(self, model, *names, **options):
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs)), **self.options)[0]


def hugging_face(model_class, **settings):
    import transformers

    model_class = getattr(transformers, model_class)
    return model_class(model_class.config_class(**settings))


def on_tokens(model_class, options=None, **settings):
    model = hugging_face(model_class, vocab_size=99, bos_token_id=0, eos_token_id=2, **settings)
    mask = torch.ones(2, 11, dtype=torch.int64)
    mask[1, 8:] = 0
    wrapped = FirstOutput(model, "input_ids", "attention_mask", **(options or {}))
    return wrapped, (randint(3, 99, (2, 11)), mask)


SMALL = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
NO_CACHE = {"use_cache": False}


@maker
def bert():
    return on_tokens("BertModel", **SMALL)


@maker
def distilbert():
    return on_tokens("DistilBertModel", dim=32, hidden_dim=48, n_layers=2, n_heads=4)


@maker
def roberta():
    return on_tokens("RobertaModel", **SMALL)


@maker
def gpt2():
    return on_tokens("GPT2LMHeadModel", NO_CACHE, n_embd=32, n_layer=2, n_head=4)


@maker
def llama():
    return on_tokens("LlamaForCausalLM", NO_CACHE, num_key_value_heads=2, **SMALL)


@maker
def t5_encoder():
    return on_tokens("T5EncoderModel", d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4)


@maker
def transformer_encoder():
    layer = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True)
    return nn.TransformerEncoder(layer, 2), (randn(2, 11, 32),)


@maker
def whisper_encoder():
    layers = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
    settings = {f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in layers.items()}
    model = hugging_face(
        "WhisperModel", d_model=32, num_mel_bins=10, max_source_positions=15, **settings
    )
    return FirstOutput(model.encoder, "input_features"), (randn(2, 10, 30),)


@maker
def wav2vec2():
    model = hugging_face(
        "Wav2Vec2Model",
        conv_dim=(16, 16),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=4,
        **SMALL,
    )
    return FirstOutput(model, "input_values"), (randn(2, 200),)


def vision():
    import torchvision

    return torchvision.models


def on_images(model, size=32):
    return model, (randn(2, 3, size, size),)


@maker
def resnet():
    module = vision().resnet
    return on_images(module.ResNet(module.BasicBlock, [1, 1, 1, 1], num_classes=10))


@maker
def mobilenet_v2():
    stages = [[1, 8, 1, 1], [4, 16, 2, 2], [4, 24, 1, 2]]
    return on_images(vision().MobileNetV2(10, 0.5, stages))


@maker
def mobilenet_v3():
    stage = vision().mobilenetv3.InvertedResidualConfig
    stages = [stage(16, 3, 16, 16, True, "RE", 2, 1, 1), stage(16, 5, 48, 16, True, "HS", 1, 1, 1)]
    return on_images(vision().MobileNetV3(stages, 32, 10))


@maker
def efficientnet():
    stage = vision().efficientnet.MBConvConfig
    stages = [stage(1, 3, 1, 16, 8, 1), stage(4, 5, 2, 8, 16, 2)]
    return on_images(vision().EfficientNet(stages, 0.2, num_classes=10))


@maker
def convnext():
    stage = vision().convnext.CNBlockConfig
    stages = [stage(16, 24, 1), stage(24, None, 2)]
    return on_images(vision().ConvNeXt(stages, 0.1, layer_scale=0.5, num_classes=10))


@maker
def densenet():
    return on_images(vision().DenseNet(8, (3, 2), 16, 2, num_classes=10))


@maker
def googlenet():
    model = vision().GoogLeNet(10, aux_logits=False, transform_input=True, init_weights=False)
    # Its sizes are fixed, so keep the first Inception block alone.
    for name in ("3b", "4a", "4b", "4c", "4d", "4e", "5a", "5b"):
        setattr(model, f"inception{name}", nn.Identity())
    model.fc = nn.Linear(256, 10)
    return on_images(model, size=64)


@maker
def shufflenet():
    return on_images(vision().ShuffleNetV2([2, 1, 1], [8, 16, 24, 32, 40], 10), size=64)


@maker
def vit():
    model = vision().VisionTransformer(32, 8, 2, 4, 32, 48, num_classes=10)
    nn.init.normal_(model.heads.head.weight)  # it starts as zeros
    return on_images(model)


@maker
def swin():
    return on_images(vision().SwinTransformer([4, 4], 16, [2, 1], [2, 4], [3, 3], num_classes=10))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([self.block(3, 8), self.block(8, 16), self.block(16, 16)])
        self.widen = nn.ConvTranspose2d(16, 8, 2, stride=2)
        self.up = nn.ModuleList([self.block(32, 16), self.block(16, 2)])

    @staticmethod
    def block(inputs, outputs):
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(2, outputs), nn.LeakyReLU()
        )

    def forward(self, x):
        fine = self.down[0](x)
        middle = self.down[1](F.max_pool2d(fine, 2))
        coarse = self.down[2](F.avg_pool2d(middle, 2))
        coarse = F.interpolate(coarse, scale_factor=2.0, mode="bilinear")
        middle = self.up[0](torch.cat([middle, coarse], 1))
        return self.up[1](torch.cat([fine, self.widen(middle)], 1))


@maker
def unet():
    return on_images(UNet())


class Tagger(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.embed = nn.Embedding(50, 12)
        self.recur = layer(12, 20, num_layers=2, batch_first=True, bidirectional=True)
        self.tag = nn.Linear(40, 7)

    def forward(self, tokens):
        return self.tag(self.recur(self.embed(tokens))[0]).log_softmax(-1)


@maker
def lstm():
    return Tagger(nn.LSTM), (randint(50, (2, 6)),)


@maker
def gru():
    return Tagger(nn.GRU), (randint(50, (2, 6)),)


class Recommender(nn.Module):
    """In the style of DLRM: bags of sparse features meet the dense ones in pairwise products."""

    def __init__(self):
        super().__init__()
        self.bottom = nn.Sequential(nn.Linear(13, 24), nn.ReLU(), nn.Linear(24, 8), nn.ReLU())
        self.tables = nn.ModuleList(nn.EmbeddingBag(50, 8, mode="sum") for _ in range(3))
        self.top = nn.Sequential(nn.Linear(14, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid())
        self.register_buffer("pairs", torch.tril_indices(4, 4, -1))

    def forward(self, dense, indices, offsets):
        features = [self.bottom(dense)]
        for k, table in enumerate(self.tables):
            features.append(table(indices[k], offsets[k]))
        stacked = torch.stack(features, 1)
        products = torch.bmm(stacked, stacked.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([features[0], products], 1))


@maker
def recommender():
    offsets = torch.tensor([[0, 1, 4, 4], [0, 3, 5, 8], [0, 0, 2, 9]])
    return Recommender(), (randn(4, 13), randint(50, (3, 9)), offsets)


def make(name):
    """In eval mode. Batch norms have seen the inputs, or the signal would fade to nothing."""
    model, inputs = MAKERS[name]()
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    model.eval()
    for norm in norms:
        norm.momentum = 0.9
        norm.train()
    if norms:
        with torch.no_grad():
            model(*inputs)
    return model.eval(), inputs
