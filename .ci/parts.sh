# Sourced by the scripts beside it: where the system tests' programs and image are kept between runs.
parts=${KSCM_PARTS:-${XDG_CACHE_HOME:-$HOME/.cache}/kscm-parts}
export PATH=$PWD/.venv/bin:$parts/programs/bin:$PATH KSCM_IMAGE=$parts/image
# Some tests call the hub's client themselves, and a far longer wait overflows its timer.
export HF_HUB_ETAG_TIMEOUT=600
