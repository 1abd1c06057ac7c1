# Claims, not results. docs/report.md describes this format.
source: >-
  The blog post "044、CA 的 Reduction Ratio 超参实验：4/8/16/32 下参数量与精度曲线", for COCO 2017 at 300 epochs,
  batch 64 and 640 px
claims:
  - text: "1a. The table's parameters and GFLOPs for size s"
    classes: 80
    checks:
      - {measure: params, of: baseline, claimed: 9.21, within: 0.02}
      - {measure: params, of: ca-r4, claimed: 9.68, within: 0.02}
      - {measure: params, of: ca-r8, claimed: 9.45, within: 0.02}
      - {measure: params, of: ca-r16, claimed: 9.33, within: 0.02}
      - {measure: params, of: ca-r32, claimed: 9.27, within: 0.02}
      - {measure: gflops, of: baseline, train: {imgsz: 640}, claimed: 21.5, within: 0.2}
      - {measure: gflops, of: ca-r4, train: {imgsz: 640}, claimed: 22.1, within: 0.2}
      - {measure: gflops, of: ca-r8, train: {imgsz: 640}, claimed: 21.8, within: 0.2}
      - {measure: gflops, of: ca-r16, train: {imgsz: 640}, claimed: 21.6, within: 0.2}
      - {measure: gflops, of: ca-r32, train: {imgsz: 640}, claimed: 21.5, within: 0.2}
  - text: "1b. The table's baseline on COCO"
    classes: 80
    checks:
      - {measure: map, of: baseline, train: &recipe {epochs: 300, imgsz: 640}, claimed: 44.7}
      - {measure: ap_s, of: baseline, train: *recipe, claimed: 28.1}
      - {measure: ap_m, of: baseline, train: *recipe, claimed: 48.3}
      - {measure: ap_l, of: baseline, train: *recipe, claimed: 59.2}
  - text: "1c. The table's gains for size s"
    checks:
      - {measure: map, of: ca-r4, minus: baseline, claimed: 1.1}
      - {measure: map, of: ca-r8, minus: baseline, claimed: 1.5}
      - {measure: map, of: ca-r16, minus: baseline, claimed: 0.8}
      - {measure: map, of: ca-r32, minus: baseline, claimed: 0.2}
  - text: "1d. r=8 is best for size s, and small objects gain"
    checks:
      - {measure: map, of: ca-r8, minus: ca-r4, above: 0}
      - {measure: map, of: ca-r8, minus: ca-r16, above: 0}
      - {measure: map, of: ca-r8, minus: ca-r32, above: 0}
      - {measure: ap_s, of: ca-r8, minus: baseline, above: 0}
  - text: "2a. For size n, r=4 is best and gains 1.8"
    model: yolo11n
    checks:
      - {measure: map, of: ca-r4, minus: baseline, claimed: 1.8}
      - {measure: map, of: ca-r4, minus: ca-r8, above: 0}
      - {measure: map, of: ca-r4, minus: ca-r16, above: 0}
      - {measure: map, of: ca-r4, minus: ca-r32, above: 0}
  - text: "2b. For size m, r=16 is best and gains 1.0"
    model: yolo11m
    checks:
      - {measure: map, of: ca-r16, minus: baseline, claimed: 1.0}
      - {measure: map, of: ca-r16, minus: ca-r4, above: 0}
      - {measure: map, of: ca-r16, minus: ca-r8, above: 0}
      - {measure: map, of: ca-r16, minus: ca-r32, above: 0}
  - text: "3. r=8 passes at epoch 30 what the baseline reaches at 50; r=32 learns like the baseline"
    checks:
      - {measure: map, of: ca-r8, minus: baseline, epochs: [30, 50], above: 0}
      - {measure: map, of: ca-r32, minus: baseline, epochs: [50, 50], claimed: 0}
  - text: "4. At r=32 the gates are nearly uniform (read here as a spread under 0.02)"
    checks:
      - {measure: gate_spread, of: ca-r32, below: 0.02}
  - text: "5. Inference speed hardly changes (read here as within 5%)"
    checks:
      - {measure: latency, of: ca-r8, minus: baseline, claimed: 0, within: 5}
  - text: "6. All backbone blocks beat the deep ones alone"
    checks:
      - {measure: map, of: ca-r8, minus: ca-r8-deep, above: 0}
  - text: "7. CA beats SE and CBAM; CA with SE is worse than CA"
    checks:
      - {measure: map, of: ca-r8, minus: se-r8, above: 0}
      - {measure: map, of: ca-r8, minus: cbam-r8, above: 0}
      - {measure: map, of: ca-r8, minus: ca+se-r8, above: 0}
  - text: "8. With CA, a learning rate 10-20% lower is better"
    checks:
      - {measure: map, of: ca-r8, train: {lr0: 0.009}, minus: ca-r8, minus_train: {lr0: 0.01}, above: 0}
      - {measure: map, of: ca-r8, train: {lr0: 0.008}, minus: ca-r8, minus_train: {lr0: 0.01}, above: 0}
  - text: "9. With multi-scale training at 320-640 px, r=8 is best"
    checks:
      - {measure: map, of: ca-r8, minus: ca-r4, train: &scales {multi_scale: [320, 640]}, above: 0}
      - {measure: map, of: ca-r8, minus: ca-r16, train: *scales, above: 0}
      - {measure: map, of: ca-r8, minus: ca-r32, train: *scales, above: 0}
  - text: "10. On industrial defects, YOLOv8s loses 0.8 at r=32 and gains 1.2 at r=8"
    model: yolov8s
    checks:
      - {measure: map, of: ca-r32, minus: baseline, claimed: -0.8}
      - {measure: map, of: ca-r8, minus: baseline, claimed: 1.2}
  - text: >-
      11. CA's BatchNorm can silently be in the wrong mode. No sweep measures this: gates always train in training
      mode here, and the export command checks each ONNX file against its model
