"""`model.name: study`: a small Qwen2.5-VL that is pretrained here, once, on general skills."""
