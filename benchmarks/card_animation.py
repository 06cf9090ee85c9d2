"""Remake docs/images/card.gif, the environment card's animation: the bot `expert` plays a round against itself."""

from pathlib import Path

from PIL import Image

import skyjo_env

ANIMATION = Path(__file__).parents[1] / "docs" / "images" / "card.gif"
SEED = 3
STEP_MILLISECONDS = 500
FINAL_MILLISECONDS = 3000


def play_round(seed: int) -> list[Image.Image]:
    """Return the environment's frame after the deal and after every step."""
    env = skyjo_env.env(max_rounds=1, render_mode="rgb_array")
    env.reset(seed=seed)
    bot = skyjo_env.Bot("expert")
    frames = [Image.fromarray(env.render())]
    while not env.game.over:
        env.step(bot.act(env.game.view(env.game.player)))
        frames.append(Image.fromarray(env.render()))
    return frames


def main() -> None:
    """Write the animation."""
    frames = play_round(SEED)
    # With one palette for all frames, the file stores only the pixels that change.
    strip = Image.new("RGB", (frames[0].width, frames[0].height * len(frames)))
    for index, frame in enumerate(frames):
        strip.paste(frame, (0, index * frame.height))
    palette = strip.quantize(128, Image.Quantize.MAXCOVERAGE)
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [STEP_MILLISECONDS] * len(others) + [FINAL_MILLISECONDS]
    first.save(ANIMATION, save_all=True, append_images=others, duration=durations, loop=0)
    print(f"Wrote {ANIMATION}: {len(frames)} frames, {ANIMATION.stat().st_size // 1024} KiB")


if __name__ == "__main__":
    main()
