"""The built-in sample: model-written and model-labelled for this project. It is never a benchmark."""
