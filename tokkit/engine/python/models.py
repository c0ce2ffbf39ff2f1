"""Choose the algorithm for a Spec's model."""

from tokkit.engine.python.bpe import PieceMerger, RankedMerger, ScoredMerger
from tokkit.engine.python.function_model import FunctionModel
from tokkit.engine.python.pieces import Pieces, WordModel
from tokkit.engine.python.unigram import UnigramModel
from tokkit.engine.python.wordpiece import WordLevelModel, WordPieceModel
from tokkit.spec import BPE, PythonModel, ScoredBPE, Spec, Unigram, WordLevel, WordPiece


def build_model(spec: Spec) -> WordModel:
    pieces = Pieces(spec)
    match model := spec.model:
        case BPE():
            return (RankedMerger if model.merge_unknown else PieceMerger)(model, pieces)
        case ScoredBPE():
            return ScoredMerger(model, pieces)
        case Unigram():
            return UnigramModel(model, pieces)
        case WordPiece():
            return WordPieceModel(model, pieces)
        case WordLevel():
            return WordLevelModel(model, pieces)
        case PythonModel():
            return FunctionModel(model, pieces)
