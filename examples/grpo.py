"""Train a language model on Skyjo puzzles with TRL's GRPO, and score it on puzzles that it has not seen.

    pip install trl
    python examples/grpo.py

A model learns nothing while none of its replies is readable. So a small one is first shown the form of an answer, with
random legal moves. The sizes here are for a CPU and ten minutes: real training needs a larger model and more steps.
"""

import random

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

import skyjo_agents
from skyjo_agents.datasets.puzzles import puzzle_view
from skyjo_agents.text_agent import CutReply
from skyjo_env import prompts

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REPLY_TOKENS = 20


def as_chat(text, role="user"):
    return [{"role": role, "content": text}]


def random_answer(puzzle):
    view = puzzle_view(puzzle)
    return prompts.answer(view, random.choice(view.legal_actions))


def main(model=MODEL, form_steps=10, steps=3, tests=10, rules="mini", judge=None, out="runs/grpo"):
    random.seed(0)
    rows = [row | {"prompt": as_chat(row["prompt"])} for row in skyjo_agents.puzzles(1000, rules=rules, judge=judge)]
    shared = {"output_dir": out, "save_strategy": "no", "report_to": "none", "logging_steps": 1}
    shared |= {"use_cpu": not torch.cuda.is_available(), "bf16": False, "activation_checkpointing": False}

    shown = [{"prompt": row["prompt"], "completion": as_chat(random_answer(row), "assistant")} for row in rows[:200]]
    settings = SFTConfig(max_steps=form_steps, per_device_train_batch_size=1, learning_rate=2e-4, **shared)
    form = SFTTrainer(model, args=settings, train_dataset=Dataset.from_list(shown))
    form.train()

    settings = GRPOConfig(
        max_steps=steps,
        num_generations=4,
        per_device_train_batch_size=4,
        max_completion_length=REPLY_TOKENS,
        learning_rate=1e-5,
        scale_rewards="none",  # scaling within a group would magnify the judge's near-ties
        **shared,
    )
    trainer = GRPOTrainer(
        form.model,
        reward_funcs=skyjo_agents.puzzle_reward,
        args=settings,
        train_dataset=Dataset.from_list(rows),
        processing_class=form.processing_class,
    )
    trainer.train()

    tokenizer = trainer.processing_class
    trained = trainer.model.eval()

    def complete(prompt):
        inputs = tokenizer.apply_chat_template(as_chat(prompt), add_generation_prompt=True, return_tensors="pt")
        output = trained.generate(**inputs.to(trained.device), max_new_tokens=REPLY_TOKENS, do_sample=False)
        tokens = output[0, inputs["input_ids"].shape[1] :]
        reply = tokenizer.decode(tokens, skip_special_tokens=True)
        return reply if tokens[-1] == tokenizer.eos_token_id else CutReply(reply)

    unseen = skyjo_agents.puzzles(tests, rules=rules, judge=judge, split="test")
    agents = {"the model": skyjo_agents.TextAgent(complete), "random": "random", "expert": "expert"}
    scores = {name: skyjo_agents.puzzle_losses(agent, unseen).mean() for name, agent in agents.items()}
    print(
        f"Chance of winning thrown away, over {tests} puzzles:",
        *(f"{name} {lost:.1%}" for name, lost in scores.items()),
    )
    return trainer, scores


if __name__ == "__main__":
    main()
