# Settings, from the cpu profile. Edit them, or use `reelseek run --set KEY=VALUE`.

# Version of the workspace's layout.
format: 2

# Seeds training. `data.seed` seeds the data.
seed: 0

data:
  # Your annotation files. When empty, the sample set is generated.
  sources: []
  # Share of videos held out.
  test_fraction: 0.25
  # With reviews outstanding, go on without those samples.
  verified_only: false
  # Go on though training and evaluation share a video.
  allow_overlap: false
  # Share of videos kept apart to tune on.
  validation_fraction: 0.0
  # Seeds the sample set and the split.
  seed: 0
  sample_set:
    # Videos to generate.
    videos: 16
    # Length of each video.
    duration_s: 150
    # Questions about each video, as far as it has them.
    questions_per_video: 7
    # `borders` has up to 10 questions a video, of one search each. `puzzles` adds some that take
    # two searches, and some that can be guessed. `scenes` has subtitles, and questions for every
    # method's tools.
    task: borders
    # The share of questions that suggest an answer: the right one in training, and a random one
    # elsewhere. The template teacher takes half of them without a search.
    shortcut_share: 0.0

generate:
  # Writes and checks questions about unlabelled videos: a Hugging Face name, a folder or
  # `openai:MODEL`. `auto` is SmolVLM2-500M on a CPU, and a Qwen3-VL that fits on a GPU.
  model: auto
  # `guided` builds questions from a small model's short replies, and `whole` asks for whole
  # questions. `auto` is `guided` for a model with SmolVLM in its name.
  style: auto
  # Most moments of one video to write about. Each gives a few questions.
  moments: 40
  # Also write questions that need the speech, from subtitles or a transcript.
  speech: true
  # Compares moments with each other and with words. As `encoder.name`.
  encoder: google/siglip-base-patch16-224
  # Under `guided`, a caption whose cosine with its frame is lower is taken to be invented. The
  # default suits SigLIP.
  min_similarity: 0.1

video:
  # The library that decodes.
  decoder: pyav
  # Rate of the search grid.
  fps: 2.0
  # Cap on the grid, past which a video is thinned evenly and brief events can be missed. Default:
  # the full rate at any length.
  max_frames: null
  # Largest area of a cached frame. 720p becomes 588 x 336.
  max_pixels: 200704
  # A decoder that makes no progress for this long is stopped.
  timeout_s: 60.0

encoder:
  # A SigLIP checkpoint (Hugging Face name or folder), an open_clip model, or `tiny`, a small
  # untrained encoder for tests.
  name: google/siglip-base-patch16-224
  # Frames embedded at a time.
  batch_size: 16
  # Near-identical frames share an embedding. `false` embeds every frame.
  reuse_duplicates: true
  # Embed each sudden change and a frame in every 2 s of motion, and the rest only when a narrow
  # window is searched. `false` embeds every change at once.
  coarse_to_fine: true
  # On a CPU, run a SigLIP encoder in 8 bits, which is over twice as fast.
  quantize: true
  # An installed video encoder for 8 s clips. Default: a clip's embedding is the mean of its
  # frames'.
  clip_encoder: null

search:
  # How a search picks frames from its window. `uniform` and `random` ignore the query, and serve as
  # controls.
  selector: dpp

speech:
  # A video without subtitles gets its transcript, in the pipeline, `ask` and `eval`.
  transcribe: false
  # A Whisper checkpoint (Hugging Face name or folder), or `openai:MODEL` at a transcription
  # endpoint.
  model: openai/whisper-small
  # The spoken language's code, such as `en`. Default: detected for each video.
  language: null

captions:
  # The `index` stage captions every video, over Ray if that is set. Otherwise a video is captioned
  # when a tool first needs it.
  enabled: false
  # What describes the shots: a Hugging Face name, a folder or `openai:MODEL`.
  model: HuggingFaceTB/SmolVLM2-500M-Video-Instruct
  # What it is asked, after a shot's frames.
  prompt: "Describe the scene in one sentence: the place, the people and objects with their colours, and what is happening."
  # Frames that it sees of each shot.
  frames: 1
  # Most tokens that one of them takes in a local model.
  frame_tokens: 64
  # Compares a query with captions and, in `search`, with the lines of speech.
  sentence_encoder: sentence-transformers/all-MiniLM-L6-v2
  # A longer shot is divided, unless its picture is still.
  max_shot_s: 10.0

model:
  # The base model: a Hugging Face name, a folder, `tiny-2` or the older `tiny` (a small untrained
  # Qwen2.5-VL for tests), or `study` or `study-scenes-2` (small ones that are pretrained here,
  # once, for the `puzzles` and `scenes` tasks).
  name: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
  # Most tokens that one frame may take.
  frame_tokens: 16
  # Rank of the LoRA adapter. 0 trains the whole language model.
  lora_rank: 8
  # `nf4` holds the language model's frozen weights in 4 bits, as in QLoRA. It needs the
  # `quantization` extra.
  quantization: none
  # Keep the frozen vision tower's outputs on disk, for later stages.
  cache_features: true
  # Episodes generated together.
  batch_size: 16

method:
  # `timesearch-r`, `vseek`, `framethinker`, `longvt`, a baseline such as `uniform`, or the path of
  # your own method's `.yaml` file.
  name: timesearch-r
  # If set, the content of that file. A model keeps it here, to run without it.
  definition: null
  # `brief` suits small models that learn the protocol by fine-tuning.
  prompt_style: brief
  # Prompts to replace, by name.
  prompts: {}
  # Evenly spaced frames shown at the start.
  preview_frames: 4
  # `video` gives Qwen-VL the preview as one video at its true rate, in which two frames share their
  # tokens. Other models, and frames that need a caption, a number or a range of times, get labelled
  # images.
  preview_as: images
  # If set, a short video gets a shorter preview, at this rate.
  preview_fps: null
  # If set, the preview's frames shrink, then thin out, to fit this many tokens. Images' time labels
  # count too.
  preview_tokens: null
  # Under `preview_tokens`, the fewest tokens that a frame shrinks to.
  preview_min_tokens: 1
  # Tool calls before it must answer.
  max_searches: 2
  # Most frames from one call.
  frames_per_search: 2
  # Most tokens in one assistant turn.
  max_turn_tokens: 96
  # Show each frame with its subtitle, and let tools search the subtitles. Default: the method's
  # choice, which is true for `vseek`.
  captions: null
  # Outside training, the final answer is given afresh from the searched frames alone, and is one of
  # the options. A small model reads frames better that way.
  answer_from_frames: false
  # Under FrameThinker's checks, outside training: `exact` wants a thought to end on the frames that
  # it chooses, and `loose` only not to contradict them.
  fidelity: loose
  # If set, a longer video has `long_video_frames` in its preview and from each call.
  long_video_s: null
  # See `long_video_s`.
  long_video_frames: 12
  # Most tokens for each of those frames.
  long_video_frame_tokens: 144

untrained:
  # What `ask` and `eval` use until a model is trained on your videos. `auto` is SmolVLM2-500M on a
  # CPU, and a Qwen3-VL that fits on a GPU. null is `model.name`.
  model: auto
  # There, `model.frame_tokens` for any model that was not trained here. SmolVLM2 takes 64 at most.
  # null leaves it as it is.
  frame_tokens: 256
  # The frames that such a model gets from `retrieve` and `locate`. Default: 2 on a CPU, and 8 on a
  # GPU.
  frames: null

find:
  # The least probability of yes that shows the event.
  threshold: 0.6
  # The scan of an hour ends once the model has rejected this many candidates in a row. A quarter of
  # the length gets half as many.
  patience: 60
  # If set, no new candidate of a video is taken up after this many checks, and the result says what
  # was left.
  max_checks: null
  # Occurrences this close together count as one.
  merge_s: 0.5
  # Frames in one check: the candidate, and those a second apart before it. More let a larger model
  # see movement.
  frames: 1

filter:
  # Filter 1 drops what the base model answers from this many frames. 0 turns it off.
  guess_frames: 4
  # Filter 2's solver: `template`, or a model reference. null turns the filter off, and leaves no
  # traces for SFT.
  teacher: template
  # If set, the solver that chooses RL's questions instead.
  rl_teacher: null
  # Stop if a filter leaves fewer samples.
  min_samples: 1

specs:
  # `openai:MODEL` writes a specification for each question that has none.
  model: null
  # Scores and revises them. Default: `model`.
  judge: null
  # Most attempts for one question.
  rounds: 3
  # A score that ends the attempts.
  min_score: 6
  # The cosine above which a clip shows a proposition. Default: calibrated for the encoder, on the
  # training questions.
  threshold: null

baseline:
  # Passes over the examples.
  epochs: 1.0
  # A small set is repeated up to this many updates, which a small model needs to learn the format.
  min_steps: 60
  # Peak learning rate.
  learning_rate: 0.001
  # Examples per update, over all processes.
  batch_size: 1
  # Most examples in one forward pass. More suit a small model.
  examples_per_pass: 1
  # Updates between checkpoints.
  checkpoint_steps: 50
  # Keep the checkpoint that answers most validation questions, not the last.
  keep_best: false
  # Fine-tune `uniform` and `retrieve`. If false, they are the base model.
  train: true

sft:
  # Passes over the examples.
  epochs: 1.0
  # A small set is repeated up to this many updates, which a small model needs to learn the format.
  min_steps: 60
  # Peak learning rate.
  learning_rate: 0.001
  # Examples per update, over all processes.
  batch_size: 1
  # Most examples in one forward pass. More suit a small model.
  examples_per_pass: 1
  # Updates between checkpoints.
  checkpoint_steps: 50
  # Keep the checkpoint that answers most validation questions, not the last.
  keep_best: false
  # If false, RL starts from the base model.
  train: true
  # If set, SFT trains an adapter of this rank and merges it into the weights.
  merged_lora_rank: null
  # Also train on answering from each trace's searched frames alone, which small models otherwise
  # forget.
  direct_answers: true
  # General questions about the training videos, which the base model answers and SFT then trains on
  # too. They keep a small model useful on other footage.
  rehearsal: 0
  # If set, train on this many traces, drawn by `seed`.
  max_traces: null

rl:
  # The policy gradient. `rejection` only fine-tunes on the right rollouts.
  algorithm: grpo
  # Batches of rollouts.
  steps: 4
  # If set, passes over the questions, in place of `steps`.
  epochs: null
  # Questions in one batch, over all processes.
  questions_per_step: 2
  # Rollouts of each question.
  group_size: 4
  # First drop the questions whose rollouts are all right or all wrong. Default: the method's
  # choice, which is true for `longvt`.
  drop_agreed: null
  # Draw questions by their pass rate, so that few rollouts go to settled ones.
  revisit: false
  # The reward that a right answer loses for each searched frame, to the right answers of its group
  # that searched fewer. A guess gains nothing.
  frame_cost: 0.0
  # Updates from one batch. With 1, `clip` is inactive and GSPO is GRPO.
  updates_per_step: 1
  # If set, the most rollouts that a process samples together, which bounds the memory of their
  # attention states. vLLM bounds its own.
  rollouts_per_generation: null
  # Most rollouts in one forward pass. Lower it to save memory.
  rollouts_per_pass: 4
  # Learning rate.
  learning_rate: 2.0e-05
  # `cosine` warms the rate up and lowers it to 0, as in SFT.
  schedule: constant
  # If set, the updates over which the rate rises from 0.
  warmup_steps: null
  # Sampling temperature.
  temperature: 1.0
  # Weight of the KL penalty to the SFT model.
  kl_beta: 0.005
  # How far the probability ratio may move from 1.
  clip: 0.2
  # If set, replaces `clip` for ratios above 1.
  clip_high: null
  # Weight of an entropy bonus.
  entropy_weight: 0.0
  # Divide advantages by their group's standard deviation.
  scale_advantages: false
  # `paper` takes the paper's weights, where they differ.
  reward_weights: code
  # Reward weights to replace, by name.
  rewards: {}
  # Completeness is earned only if the episode's own answer is right.
  gate_completeness: true
  # `method.fidelity`, for rollouts and their rewards.
  fidelity: exact
  # How an earlier rollout is drawn to replace one with no advantage.
  replay: none
  # Rollouts that each process keeps for replay.
  replay_size: 16
  # An episode ends unanswered if its next turn could pass this.
  max_episode_tokens: 8192
  # Steps between checkpoints.
  checkpoint_steps: 1
  # Keep the checkpoint that answers most validation questions, not the last.
  keep_best: false

rft:
  # Passes over the examples.
  epochs: 1.0
  # The fewest updates.
  min_steps: 1
  # Peak learning rate.
  learning_rate: 0.0001
  # Examples per update, over all processes.
  batch_size: 1
  # Most examples in one forward pass. More suit a small model.
  examples_per_pass: 1
  # Updates between checkpoints.
  checkpoint_steps: 50
  # Keep the checkpoint that answers most validation questions, not the last.
  keep_best: false
  # A right rollout is kept if its last window overlaps the evidence this much.
  min_iou: 0.3
  # If set, train on this many, the earliest in RL.
  max_traces: null

evaluation:
  # Benchmarks to evaluate on, beside the held-out videos.
  sets: []
  # Above 1, also sample this many, for pass@k.
  attempts: 1
  # For those sampled attempts.
  temperature: 1.0
  # The overlap (IoU) at which a found span matches a true one, for the precision, recall and false
  # alarms of event questions.
  event_iou: 0.3
  # Most subtitle text that is shown with one question.
  subtitle_characters: 4000
  # If set, replaces `method`'s.
  preview_tokens: null
  # If set, replaces `method`'s.
  preview_min_tokens: null
  # If set, replaces `method`'s.
  max_turn_tokens: null

judge:
  # `openai:MODEL` judges open-ended answers and consistency. Default: rules.
  model: null

api:
  # Requests in flight.
  concurrency: 8
  # After a 429, a server's failure or a time-out.
  retries: 3
  # For one request, to its last byte.
  timeout_s: 120.0
  # Spending cap for a whole run, study or command, over all its processes.
  max_usd: 20.0
  # The price of tokens.
  usd_per_million_input: 2.5
  # The price of tokens.
  usd_per_million_output: 10.0
  # The price of transcription.
  usd_per_audio_minute: 0.006

compute:
  # `auto` is bfloat16 on a GPU that has it, and float32 on any other device.
  precision: auto
  # Recompute activations in the backward pass, to save memory.
  activation_checkpointing: false
  # What generates a local model's replies. vLLM needs a GPU, or its CPU build.
  engine: transformers
  # Share of each GPU that vLLM takes during RL.
  vllm_memory_fraction: 0.4
  # Train in several processes, under this ZeRO stage.
  deepspeed: none
  # Under DeepSpeed, how many processes train, unless torchrun or srun started them. Default: one
  # for each GPU, or two without any.
  processes: null
  # `auto` or HOST:PORT of a Ray cluster that indexes, filters and evaluates.
  ray: null
  # Default: one for each GPU of that cluster, or without any, for each node.
  ray_workers: null

promotion:
  # Least share of held-out questions with a search.
  min_search_rate: 0.5
  # Least share of them that the searched frames alone answer.
  min_completeness: 0.3
  # Least share of the true events found, on every set that has some. A re-evaluation holds the
  # champion to it too.
  min_event_recall: 0.5
  # Measured accuracy that a candidate may lose to the champion or, if there is none, to its
  # baselines, on the same questions.
  max_loss: 0.0
  # The 95% interval of that difference must rule out losing this much more. null, which is for
  # tests, checks neither the interval nor the baselines.
  margin: 0.05
  # Also count the written questions that no reviewer has confirmed.
  allow_unverified: false
  # Workspaces with the same alias here, such as champion or champion-team, share a champion. By
  # default each has its own.
  alias: null

reevaluation:
  # When `reelseek serve` evaluates the champion again. null is never.
  cron: "0 3 * * *"
  # Of that schedule, such as Europe/Paris.
  timezone: UTC
  # A larger fall in accuracy, coverage or event recall since promotion fails the run.
  max_drop: 0.05

tracking:
  # The MLflow experiment.
  experiment: reelseek
  # The registered model's name.
  model_name: reelseek
