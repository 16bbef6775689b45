"""What each cue is, in plain words."""

WHAT_IS_A_CUE = "A cue is one way to describe the small blocks into which an image is cut."

MEANINGS = {
    "opponent": "fine edges, in brightness and in colour",
    "sift": "fine edges",
    "sift16": "edges, over 16 pixels",
    "sift32": "edges, over 32 pixels",
    "sift64": "coarse shapes: edges over 64 pixels",
    "lbp": "fine texture",
    "lbp3": "coarser texture, which survives blur and noise",
    "lines": "the directions of lines",
    "colour": "colour and brightness",
    "moments": "colour and brightness",
    "bands": "the values of all bands",
    "patches": "what the pretrained network sees in each part",
    "texture": "the textures that the pretrained network sees",
    "summary": "what the pretrained network sees in the whole image",
    "layout": "which kinds of block lie next to each other",
    "joint": "how the cues' values vary together",
}


def meaning(term: str) -> str:
    """Say what a term of the divergence looks at. One such as "patches layout" is a network's own."""
    cue, _, last = term.rpartition(" ")
    if last in ("layout", "joint") and cue:
        return f"{MEANINGS[last]}, in {cue}"
    return MEANINGS.get(term, "a cue of your own, or of your network")
