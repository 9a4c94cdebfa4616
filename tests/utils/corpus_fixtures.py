"""Small corpora in the layouts of the real ones."""

import json

import numpy as np
import soundfile

from tests.utils.audio import generate_sine_wave, generate_white_noise
from voxrepro.corpora import get_format
from voxrepro.corpora.preparation import prepare_splits
from voxrepro.corpora.reading import read_corpus
from voxrepro.data.audio import write_audio
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.data.semantics import Entity, Semantics

# The label of a beep, by its frequency in Hz.
BEEP_SEMANTICS = {
    300: Semantics("light_on", (Entity("room", "hall"),)),
    900: Semantics("light_on", (Entity("room", "back yard"),)),
    2500: Semantics("stop"),
}


def read_table_splits(table_path, input_type="audio"):
    return read_corpus([table_path], input_type, format_name="table")


def prepare_corpus(format_name, corpus_path, input_type="audio"):
    """Return the splits that the manifest stage would write."""
    corpus_format = get_format(format_name)
    splits = read_corpus([corpus_path], input_type, format_name=format_name)
    return prepare_splits(splits, get_audio_directory(corpus_path), corpus_format.max_seconds, input_type)


def write_beep_table(directory, sizes=(("train", 24), ("valid", 6), ("test", 6))):
    """Write a corpus of sine tones labeled by `BEEP_SEMANTICS`, and return the path of its table."""
    lines = ["audio,split,intent,slot.room"]
    for split, utterance_count in sizes:
        for index in range(utterance_count):
            hertz, semantics = list(BEEP_SEMANTICS.items())[index % 3]
            seconds = 0.3 + 0.02 * index
            audio_path = f"clips/{split} {index}.wav"
            waveform = generate_sine_wave(hertz, seconds) + 0.1 * generate_white_noise(seconds, seed=len(lines))
            write_audio(directory / audio_path, waveform)
            room = "".join(entity.filler for entity in semantics.entities)
            lines.append(f"{audio_path},{split},{semantics.intent},{room}")
    table_path = directory / "beeps.csv"
    table_path.write_text("\n".join(lines) + "\n")
    return table_path


def write_slurp_fixture(directory, listing_subdirectory=".", audio_subdirectory="."):
    """Write SLURP's layout, with the release's irregularities: a wrong `intent`, capitals, and clitics as tokens."""
    listing_directory = directory / listing_subdirectory
    listing_directory.mkdir(parents=True, exist_ok=True)
    for part_index, part in enumerate(["train", "train_synthetic", "devel", "test"]):
        is_synthetic = part == "train_synthetic"
        audio_directory = directory / audio_subdirectory / ("slurp_synth" if is_synthetic else "slurp_real")
        file_names = [f"audio-{part_index}.flac", f"audio-{part_index}-headset.flac"]
        for file_index, file_name in enumerate(file_names):
            write_audio(audio_directory / file_name, generate_white_noise(0.5, seed=2 * part_index + file_index))
        record = {
            "slurp_id": part_index,
            "sentence": "dim Ann's lamp",
            "sentence_annotation": "dim [device_type : Ann's lamp]",
            "intent": "hue_lightdim",
            "scenario": "iot",
            "action": "hue_lightdim",
            "tokens": [{"surface": word, "id": index} for index, word in enumerate(["dim", "Ann", "'s", "lamp"])],
            "recordings": [{"file": file_name, "wer": 0.0} for file_name in file_names],
            "entities": [{"span": [1, 2, 3], "type": "device_type"}],
        }
        if is_synthetic:
            record["id"] = record.pop("slurp_id")
        (listing_directory / f"{part}.jsonl").write_text(json.dumps(record) + "\n")
    return directory


def write_timit_fixture(directory, convert_case=str, has_riff_copies=False):
    """Write TIMIT's layout, with a speaker for each split, and a TEST speaker who is in no standard split."""
    for speaker_index, speaker in enumerate(["TRAIN/DR1/FCJF0", "TEST/DR1/FAKS0", "TEST/DR1/MDAB0", "TEST/DR2/MZZZ0"]):
        speaker_directory = directory / convert_case(speaker)
        speaker_directory.mkdir(parents=True, exist_ok=True)
        for sentence_index, name in enumerate(["SA1", f"SI{speaker_index}", f"SX{speaker_index}"]):
            waveform = generate_white_noise(0.3, seed=3 * speaker_index + sentence_index)
            audio_path = speaker_directory / convert_case(f"{name}.WAV")
            soundfile.write(audio_path, waveform, 16000, format="NIST")
            if has_riff_copies:
                soundfile.write(f"{audio_path}.wav", waveform, 16000)
            phone_labels = "0 800 h#\n800 1600 dcl\n1600 3200 ix\n3200 4800 h#\n"
            (speaker_directory / convert_case(f"{name}.PHN")).write_text(phone_labels)
            (speaker_directory / convert_case(f"{name}.WRD")).write_text(f"800 3200 word{speaker_index}\n")
    return directory


def write_fsc_fixture(directory, listing_names=("train", "valid", "test"), listing_subdirectory="data"):
    """Write the layout of Fluent Speech Commands, with one speaker and two commands in each listing."""
    listing_directory = directory / listing_subdirectory
    listing_directory.mkdir(parents=True, exist_ok=True)
    commands = ['"Lights on, please",activate,lights,none', "It\u2019s hot,decrease,heat,kitchen"]
    for speaker_index, listing_name in enumerate(listing_names):
        lines = [",path,speakerId,transcription,action,object,location"]
        for command_index, command in enumerate(commands):
            audio_path = f"wavs/speakers/s{speaker_index}/{command_index}.wav"
            write_audio(directory / audio_path, generate_white_noise(0.3, seed=2 * speaker_index + command_index))
            lines.append(f"{command_index},{audio_path},s{speaker_index},{command}")
        (listing_directory / f"{listing_name}_data.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return directory


def write_switchboard_fixture(directory, has_transcripts=True, call_count=3):
    """Write the LDC releases. Channel A of each call is a 300 Hz tone, and channel B a 2,000 Hz tone."""

    def write_call(path, seed):
        path.parent.mkdir(parents=True, exist_ok=True)
        channels = [generate_sine_wave(hertz, 2, 8000) + 0.02 * generate_white_noise(1, seed) for hertz in (300, 2000)]
        soundfile.write(path, np.stack(channels, axis=1), 8000, "ULAW", format="NIST")

    texts = {"LDC2002T43/reference/en20000405_hub5.glm": "UH => %HESITATION / [ ] __ [ ]\nOKAY => OK / [ ] __ [ ]\n"}
    texts["LDC2002T43/reference/hub5e00.english.000405.stm"] = (
        ';; LABEL "O" "Overall" "All"\n'
        "en_4156 A en_4156_A 0.10 0.90 <O> <B_ASIDE> OKAY <E_ASIDE> ((UH) YEAH\n"
        "en_4156 A en_4156_A 1.00 1.50 <O> IGNORE_TIME_SEGMENT_IN_SCORING\n"
        "sw_4390 B sw_4390_B 0.50 1.50 <O> I B M (TH-) THEY\n"
    )
    texts["fe_03_p1_tran/data/trans/000/fe_03_00001.txt"] = (
        "# fe_03_00001.sph\n\n0.5 1.2 A: the f._b._i.'s [laugh] car [mn]\n\n1.3 2 B: (( maybe )) so\n\n2 3 A: [sigh]\n"
    )
    for seed, call_id in enumerate(["en_4156", "sw_4390"]):
        write_call(directory / f"LDC2002S09/hub5e_00/english/{call_id}.sph", seed)
    segment_texts = {"A": ["[silence]", "IBM [noise] th[ey]-"], "B": ["yeah", "<b_aside> [silence]"]}
    for call_id in range(2001, 2001 + call_count):
        write_call(directory / f"LDC97S62/swb1_d{call_id % 2 + 1}/data/sw0{call_id}.sph", seed=call_id)
        for channel_name in "AB":
            side_id = f"sw{call_id}{channel_name}-ms98-a"
            texts[f"swb_ms98_transcriptions/20/{call_id}/{side_id}-trans.text"] = "".join(
                f"{side_id}-000{index + 1} {index}.000000 {index}.750000 {text}\n"
                for index, text in enumerate(segment_texts[channel_name])
            )
    texts["swb_ms98_transcriptions/sw-ms98-dict.text"] = "# comment\n\nIBM ay b iy eh m\nyeah y ae\n"
    for relative_path, text in texts.items():
        if has_transcripts or not relative_path.startswith("swb_ms98"):
            (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (directory / relative_path).write_text(text)
    return directory


CORPUS_WRITERS = {
    "slurp": write_slurp_fixture,
    "fsc": write_fsc_fixture,
    "timit": write_timit_fixture,
    "switchboard": write_switchboard_fixture,
}
