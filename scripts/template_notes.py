"""The note in each template, in English and Chinese, by the template's name."""

_DRAW = "Drag over the old text in **FLUX-Text Edit**, type the new text, and press **Run**."
_DRAW_ZH = "在“FLUX-Text 改字”中框住旧文字，输入新文字，然后点击运行。"
_CAPTION = "Describe your own picture in English in **caption**."
_CAPTION_ZH = "请在“画面描述”中用英文描述自己的图片。"

NOTES = {
    "1 Try it now": (
        "Press **Run**. Then double-click a box to change its text, or drag on the picture to draw another. "
        "Upload your own picture in **Load Image**. Results are saved in `ComfyUI/output`.\n\n"
        "This uses the **miniature**, a toy model that comes with the pack. It paints plain letters in the colour "
        "that the caption names, such as *red text*. To match a picture's own lettering, open "
        "*2 Edit text in drawn boxes*, which uses the real FLUX-Text.",
        "直接点击运行。双击文本框可改字，在图片上拖动可画新框。在“加载图像”中上传自己的图片，结果保存在 "
        "`ComfyUI/output`。\n\n这里用的是自带的**微型演示模型**，只会写单色的普通字体；"
        "要模仿原图的字体风格，请打开使用真实 FLUX-Text 的模板 2。",
    ),
    "2 Edit text in drawn boxes": (
        f"{_DRAW} {_CAPTION} With the OCR installed, misspelt boxes are retried.",
        f"{_DRAW_ZH}{_CAPTION_ZH}安装 OCR 后，写错的框会自动重试。",
    ),
    "3 Edit text under a painted mask": (
        "Right-click the picture, open the mask editor and paint over each old text. Type one line for each painted "
        "area, in reading order. The numbered preview shows which text goes where.",
        "右键图片打开遮罩编辑器，涂抹每处旧文字。按阅读顺序每处输入一行文字；带编号的预览会显示对应关系。",
    ),
    "4 Edit text on a 12 GB card": (
        f"{_DRAW} {_CAPTION}\n\nThe transformer and T5 are held in fp8, which halves their memory and changes the "
        "picture a little. ComfyUI keeps in RAM whatever does not fit on the card.",
        f"{_DRAW_ZH}{_CAPTION_ZH}模型和 T5 以 fp8 存放，占用减半，画面略有差异；"
        "显存放不下的部分由 ComfyUI 留在内存中。",
    ),
    "5 Find and replace text": (
        "Write one `OLD=>NEW` on each line of **Find Text** and press **Run**. To adjust what was found, press "
        f"*Disconnect and edit them here* in the editor. {_CAPTION}\n\nIt needs the OCR, in ComfyUI's Python: "
        '`python -m pip install "rapidocr>=3.10,<3.11" onnxruntime`',
        "在“查找文字”中每行写一条 `旧=>新`，然后运行。要调整找到的框，请在编辑器中点击“断开并在此编辑”。"
        f"{_CAPTION_ZH}需要先用上面的命令安装 OCR。",
    ),
    "6 Edit a table of pictures": (
        "Press **upload a table and its pictures**, and select a CSV or XLSX table together with them. Its columns are "
        "`image` (the file's name), `text`, and one of `find` (the old text), `box`, `polygon` or `mask`. To make "
        f"several pictures from one, name each in `output`. {_CAPTION}\n\nResults are saved in "
        "`ComfyUI/output/fluxscribe`. After changing a row, upload the table again and run: only that picture "
        "is redone.",
        "点击**上传表格及其图片**，同时选中 CSV 或 XLSX 表格和图片。列为 `image`（文件名）、`text`，"
        "以及 `find`（旧文字）、`box`、`polygon`、`mask` 之一；用一张图做多张时，在 `output` 列分别起名。"
        f"{_CAPTION_ZH}\n\n结果保存在 "
        "`ComfyUI/output/fluxscribe`。改动某行后重新上传表格再运行，只会重做那一张。",
    ),
    "7 Generate with dev": (
        "Write a prompt and press **Run**. FLUX.1 dev takes about 28 steps and no negative prompt.",
        "输入英文提示词后运行。FLUX.1 dev 通常用 28 步，不需要负面提示词。",
    ),
    "8 Generate with schnell": (
        "Write a prompt and press **Run**. FLUX.1 schnell takes 4 steps and has no guidance.",
        "输入英文提示词后运行。FLUX.1 schnell 只需 4 步，不使用引导强度。",
    ),
    "9 Image to image": (
        "Load a picture of about one megapixel and describe the result. Lower **denoise** keeps more of the picture.",
        "加载约一百万像素的图片，用英文描述想要的结果。“降噪”越低，保留的原图越多。",
    ),
}
