import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def test_a_pinned_model_tells_a_paraphrase_from_another_topic():
    sentences = ["A dog runs in the park.", "A puppy plays outside.", "Interest rates fell today."]
    tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME)
    with torch.no_grad():
        dog, puppy, rates = (
            model(**tokenizer(each, return_tensors="pt")).last_hidden_state.mean(1)
            for each in sentences
        )
    assert torch.cosine_similarity(dog, puppy) > torch.cosine_similarity(dog, rates) + 0.2
