"""apply_chat_template with masks, in batches. It writes nothing, and prints three sums.

python with_transformers.py ROWS MODEL
"""

import json
import sys
from itertools import islice

# AutoTokenizer would drop the step of SmolLM2's tokenizer.json that parts digits.
from transformers import TokenizersBackend

# The model's own template marks nothing, and would give a mask of zeros.
MARKED = (
    "{% for m in messages %}{{ '<|im_start|>' + m['role'] + '\n' }}"
    "{% if m['role'] == 'assistant' %}"
    "{% generation %}{{ m['content'] + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ m['content'] + '<|im_end|>' }}{% endif %}{{ '\n' }}{% endfor %}"
)


def main(rows: str, model: str) -> None:
    tokenizer, sums = TokenizersBackend.from_pretrained(model), [0, 0, 0]
    with open(rows, encoding="utf-8") as lines:
        while batch := [json.loads(line)["messages"] for line in islice(lines, 256)]:
            made = tokenizer.apply_chat_template(
                batch, chat_template=MARKED, return_assistant_tokens_mask=True
            )
            sums[0] += len(batch)
            sums[1] += sum(map(len, made["input_ids"]))
            sums[2] += sum(map(sum, made["assistant_masks"]))
    print(json.dumps(sums))


if __name__ == "__main__":
    main(*sys.argv[1:])
